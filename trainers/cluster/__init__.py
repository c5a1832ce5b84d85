"""Running environments or whole seeds on a Ray cluster, which schedules them and moves all data."""
