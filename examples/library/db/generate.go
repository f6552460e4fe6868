// Package db has the library's entities and relationships as Go.
package db

//go:generate go run github.com/lockstep-tx/lockstep/cmd/lockstep model gen --go ../model.yaml --schema ../schema.cql --output model.go
