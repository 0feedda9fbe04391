"""What an analysis does to tables on its way to an estimate."""
