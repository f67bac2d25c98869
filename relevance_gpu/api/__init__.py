"""What a Python program calls: the steps of `pipeline`, joined to the pages and the exports."""
