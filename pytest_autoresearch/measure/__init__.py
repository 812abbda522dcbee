"""Compare two trees and return a value: sides, workers, pairing and metric sources."""
