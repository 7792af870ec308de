"""The Gradio web app, a thin caller of the public `studio` API."""
