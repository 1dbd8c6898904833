"""How hard each training example is; larger is harder."""
