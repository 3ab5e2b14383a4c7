// Package record defines the messages that a snapshot is made of.
package record
