"""The default fill for data that are still arriving: no row depends on a later one."""
