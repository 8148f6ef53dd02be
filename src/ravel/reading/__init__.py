"""Reading what a witness says as facts, with the help of question banks. No model is involved."""
