"""Series, their readers, masking and normalisation."""
