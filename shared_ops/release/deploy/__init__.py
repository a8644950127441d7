"""The MONAI Deploy application. `application` and `operators` need the App SDK."""
