"""Working on several threads and shards without changing the result."""
