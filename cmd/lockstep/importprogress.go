package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockstep-tx/lockstep/internal/wire"
	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
)

const (
	barWidth  = 30
	drawEvery = 100 * time.Millisecond
	askEvery  = 500 * time.Millisecond
	eraseLine = "\r\x1b[K"
)

// progress keeps a bar on the last line of a terminal. Anywhere else it shows nothing.
type progress struct {
	out      io.Writer
	terminal bool
	ctx      context.Context
	cancel   context.CancelFunc
	tasks    sync.WaitGroup

	// size is that of the input, or 0 if it is not known.
	size       int64
	read, rows atomic.Uint64
	// entry is what the ledger last said, once the rows are with the leader.
	entry atomic.Pointer[pb.ListImportsResponse_Entry]
}

func startProgress(ctx context.Context, out io.Writer, size int64) *progress {
	p := &progress{out: out, size: size}
	if file, ok := out.(*os.File); ok {
		info, err := file.Stat()
		p.terminal = err == nil && info.Mode()&os.ModeCharDevice != 0 && os.Getenv("TERM") != "dumb"
	}
	p.ctx, p.cancel = context.WithCancel(ctx)
	p.every(drawEvery, func() { p.draw(p.line()) })
	return p
}

func (p *progress) every(interval time.Duration, do func()) {
	if !p.terminal {
		return
	}
	p.tasks.Go(func() {
		for {
			select {
			case <-p.ctx.Done():
				return
			case <-time.After(interval):
				do()
			}
		}
	})
}

// Write counts bytes of the input.
func (p *progress) Write(data []byte) (int, error) {
	p.read.Add(uint64(len(data)))
	return len(data), nil
}

// follow has the bar show the commit. Without a key, it finds the import by its sources.
func (p *progress) follow(client *wire.Client, key string, sources []string) {
	p.entry.Store(&pb.ListImportsResponse_Entry{})
	p.every(askEvery, func() {
		ledger, _ := wire.Imports(p.ctx, client, importClient.ListImports, &pb.ListImportsRequest{Key: key}) // the bar can wait
		for _, entry := range ledger.GetImports() {
			if state := entry.GetState(); state != "finished" && state != "aborted" && slices.Contains(entry.GetSources(), sources[0]) {
				key = entry.GetKey()
				p.entry.Store(entry)
			}
		}
	})
}

func (p *progress) line() string {
	entry, rows := p.entry.Load(), p.rows.Load()
	var staged, promoted uint64
	for _, part := range entry.GetParts() {
		if staged += part.GetCount().GetRows(); part.GetState() == "promoted" {
			promoted += part.GetCount().GetRows()
		}
	}
	switch {
	case entry == nil && p.size == 0:
		return fmt.Sprintf("reading    %s, %d MB", count(rows, "row"), p.read.Load()/1e6)
	case entry == nil:
		return fmt.Sprintf("reading    %s  %s", bar(p.read.Load(), uint64(p.size)), count(rows, "row"))
	case entry.GetState() == "" || entry.GetState() == "running":
		return fmt.Sprintf("staging    %s  %s", bar(staged, rows), count(staged, "row"))
	}
	return fmt.Sprintf("promoting  %s  %s", bar(promoted, rows), count(promoted, "row"))
}

func bar(done, total uint64) string {
	total = max(total, done, 1)
	return fmt.Sprintf("[%-*s] %3d%%", barWidth, strings.Repeat("#", int(barWidth*done/total)), 100*done/total)
}

// draw replaces the bar, in one write so that two goroutines do not mix their text.
func (p *progress) draw(text string) {
	if p.terminal {
		text = eraseLine + text
	}
	_, _ = io.WriteString(p.out, text) // there is nowhere else to say it
}

// note prints a line that stays.
func (p *progress) note(line string) { p.draw(line + "\n") }

func (p *progress) stop() {
	p.cancel()
	p.tasks.Wait()
	p.draw("")
}
