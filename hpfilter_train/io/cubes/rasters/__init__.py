"""GeoTIFF and JPEG 2000 files as a cube, and a cube as GeoTIFF files."""
