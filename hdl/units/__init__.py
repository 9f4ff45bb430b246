"""General pipelined circuits for arithmetic and storage, which both engines use."""
