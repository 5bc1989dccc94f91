"""One file per label format, each with `label_files(folder)` and `read(folder, files)`.

An image with a bad label is never yielded: without that label, its fruit would be learnt as background.
"""
