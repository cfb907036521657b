"""What every command shares: tables, designs, results, model files, chunked work and errors."""
