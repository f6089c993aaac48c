"""Delivers each new notification to the operator's own endpoint, as a Standard Webhook.

The log says what may be new (`acts`), and the page's own checks say what is sent (`messages`).
"""
