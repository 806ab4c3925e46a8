"""The built-in file formats, one module each. `trackweave.io.boxes` reads them and `trackweave.io.results` writes."""
