"""The writers of a schedule. Each turns the steps that it takes on into something that runs."""
