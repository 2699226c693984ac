"""Reading DICOM studies, and exporting results into them."""
