"""One module for each view.

Most have ``build(ui, shown)``, which lays the view out and registers its event handlers.
``shown`` is the event that fires when the view's tab is selected.
"""
