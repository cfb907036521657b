"""Our own state model: ranks to features, features to activities, activities to a call."""
