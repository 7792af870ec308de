"""Reading users' images, labels and tables, and writing results safely."""
