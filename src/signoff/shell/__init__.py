"""What a shell line would do, as far as that can be known without running it. Nothing here does I/O."""
