"""Any object-detection model of the transformers library, by its hub name or from a folder."""
