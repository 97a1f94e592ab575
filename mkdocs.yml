site_name: gtricks
hooks: [docs/generate.py]
exclude_docs: "*.py"
validation: { omitted_files: warn, anchors: warn }
nav:
  - Start: index.md
  - Tutorials: [tutorial-molecules.md, tutorial-graphs.md, tutorial-trick.md]
  - Using: [recipes.md, tricks.md, studies.md, your-data.md, links.md, scale.md, datasets.md, python.md, run-folders.md]
  - Extending: [hooks.md, cards.md, architecture.md]
  - Figures: [results.md, speed.md]
