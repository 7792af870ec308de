"""Reading spreadsheets and writing CSV files."""
