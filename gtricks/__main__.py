from gtricks.cli import main

main()
