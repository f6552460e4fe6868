package planner

import (
	"slices"

	"github.com/lockstep-tx/lockstep/internal/model"
	"github.com/lockstep-tx/lockstep/internal/problem"
)

// deepCascade is the level from which a cascade waits for its own reads. Starting
// over for each level of a long chain would take the square of its length.
const deepCascade = 8

// delete removes an entity, all that cascades from it, and their links.
func (p *Plan) delete(root *fact, op int) error {
	if !root.exists() {
		return nil
	}
	doomed, isDoomed := []*fact{root}, map[*fact]bool{root: true}
	var links []*fact
	for depth, next := 0, 0; next < len(doomed); depth++ {
		level := doomed[next:]
		found, ok := p.allLinks(level)
		if !ok && depth >= deepCascade && p.catchUp() {
			found, ok = p.allLinks(level)
		}
		if !ok {
			return nil
		}
		links, next = append(links, found...), len(doomed)
		for _, link := range found {
			if to := link.ends[model.To]; link.concept.OnDelete == model.Cascade && !isDoomed[to] {
				doomed, isDoomed[to] = append(doomed, to), true
			}
		}
	}
	if i := slices.IndexFunc(links, func(l *fact) bool { return l.concept.OnDelete == model.Restrict && !isDoomed[l.ends[model.To]] }); i >= 0 {
		link := links[i]
		return problem.New(problem.Condition, "%s cannot be deleted, since %s links it to %s: unlink or delete that first",
			link.ends[model.From], link.concept.Name, link.ends[model.To])
	}
	for _, f := range slices.Concat(doomed, links) {
		p.remove(f, op)
	}
	return nil
}

// allLinks loads some entities, and returns the links that they have, unless it misses any.
func (p *Plan) allLinks(entities []*fact) (links []*fact, ready bool) {
	ready = true
	for _, e := range entities {
		ready = p.load(e, true) && ready
		for _, s := range e.concept.Sides {
			found, ok := p.linksOf(e, s)
			ready = ready && ok
			for _, link := range found {
				if link.exists() {
					links = append(links, link)
				}
			}
		}
	}
	return links, ready
}
