"""What reviewers are asked, and what their answers do."""
