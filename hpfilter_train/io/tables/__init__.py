"""Tables as people save them: finding the header, numbers, dates and the role of each column."""
