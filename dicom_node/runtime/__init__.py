"""What every part of the service needs of the machine: disk, lock, logs, clock, threads, memory."""
