"""What each operation means: its checks, how `any` resolves, its arguments."""
