"""For those who write tricks: a new package, the checks that every trick should pass, and cards."""
