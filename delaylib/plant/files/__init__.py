"""Reading a record from the files that historians, laboratories and spreadsheets write."""
