"""Users' own data: molecule tables, graph folders and PyTorch Geometric objects."""
