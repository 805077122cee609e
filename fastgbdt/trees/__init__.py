"""Trees as flat arrays: prediction and the file format."""
