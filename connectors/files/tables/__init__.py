"""Tables of any type of event: CSV, TSV, PostgreSQL's COPY and Parquet."""
