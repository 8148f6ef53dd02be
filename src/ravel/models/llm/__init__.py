"""Language and vision-language models, local or behind an API, and their prompts."""
