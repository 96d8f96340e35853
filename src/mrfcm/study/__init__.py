"""A participatory study: many people's maps, coded, measured, compared and run."""
