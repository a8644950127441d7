"""A pilot beside a PACS: predicts once for each study that settles in an Orthanc."""
