"""What `import ringlet` offers. The compiler is imported only when the cache has no answer."""
