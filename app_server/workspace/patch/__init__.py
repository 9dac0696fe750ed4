"""The patch format that models write: parsing it, applying it to bytes, and planning its writes."""
