"""Opens what users have stored: checked for code that it would run, and migrated from earlier formats."""
