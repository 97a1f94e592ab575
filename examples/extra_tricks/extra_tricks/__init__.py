"""Five example tricks, one to a module, so that a recipe imports only those it uses."""
