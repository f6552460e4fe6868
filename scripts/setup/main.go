// Command setup does for the server scripts what a shell cannot.
//
//	setup ports PORT...        print each PORT if it is free on loopback, else another that is
//	setup keyspace ADDRESS...  wait until CQL answers, create a keyspace with a replica on each, and print its URL
package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/gocql/gocql"
)

func main() {
	output, err := run(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(output)
}

func run(args []string) (string, error) {
	switch {
	case len(args) > 1 && args[0] == "ports":
		return freePorts(args[1:])
	case len(args) > 1 && args[0] == "keyspace":
		return createKeyspace(args[1:])
	}
	return "", errors.New("usage: setup ports PORTS | setup keyspace ADDRESSES")
}

// freePorts draws from below the range that the kernel hands out, where no
// other program's connection takes a port while the server is starting.
func freePorts(ports []string) (string, error) {
	const first, count, tries = 20_000, 10_000, 100
	for i, try := 0, 0; i < len(ports); try++ {
		if ports[i] == "0" {
			ports[i] = strconv.Itoa(first + rand.IntN(count))
		}
		listener, err := net.Listen("tcp", "127.0.0.1:"+ports[i])
		switch {
		case err == nil:
			defer listener.Close() //nolint:errcheck // held only so that no port is drawn twice
			i++
		case try < tries:
			ports[i] = "0"
		default:
			return "", fmt.Errorf("find a free port: %w", err)
		}
	}
	return strings.Join(ports, " "), nil
}

func createKeyspace(addresses []string) (string, error) {
	const keyspace, patience = "lockstep", time.Minute
	hosts, cluster := strings.Join(addresses, ","), gocql.NewCluster(addresses[0])
	cluster.ProtoVersion = 4
	cluster.Timeout = patience
	cluster.DisableInitialHostLookup = true
	cluster.Logger = log.New(io.Discard, "", 0)

	session, err := cluster.CreateSession()
	for start := time.Now(); err != nil && time.Since(start) < patience; {
		time.Sleep(200 * time.Millisecond)
		session, err = cluster.CreateSession()
	}
	if err != nil {
		return "", fmt.Errorf("no CQL at %s: %w", addresses[0], err)
	}
	defer session.Close()
	for start, peers := time.Now(), 0; peers < len(addresses)-1; time.Sleep(200 * time.Millisecond) {
		if err := session.Query("SELECT count(*) FROM system.peers_v2").Scan(&peers); err != nil {
			return "", err
		}
		if time.Since(start) > patience {
			return "", fmt.Errorf("the nodes %s have not found each other", hosts)
		}
	}
	return "cassandra://" + hosts + "/" + keyspace, session.Query(fmt.Sprintf(
		"CREATE KEYSPACE IF NOT EXISTS %s WITH replication = {'class': 'SimpleStrategy', 'replication_factor': %d}", keyspace, len(addresses))).Exec()
}
