"""Files and Python objects as series: formats, tables and cubes, behind `Source`."""
