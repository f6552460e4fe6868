package coordinator

import (
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/lockstep-tx/lockstep/internal/catalog"
	"github.com/lockstep-tx/lockstep/internal/codec"
	"github.com/lockstep-tx/lockstep/internal/model"
	"github.com/lockstep-tx/lockstep/internal/problem"
	"github.com/lockstep-tx/lockstep/internal/txlog"
	pb "github.com/lockstep-tx/lockstep/proto/lockstep/v1"
	"github.com/lockstep-tx/lockstep/schema"
)

// storeModel is the model of a store, and its last compilation.
type storeModel struct {
	logged *txlog.Model
	// spec has passed [model.Parse] before it was logged.
	spec *model.Spec

	mu       sync.Mutex
	tables   *catalog.Tables
	compiled *model.Model
	err      error
}

func newStoreModel(logged *txlog.Model) *storeModel {
	m := &storeModel{logged: logged}
	m.spec, _ = model.Parse("model", logged.Source)
	return m
}

// compile binds the model to a description, unless it is bound to that one already.
func (m *storeModel) compile(tables *catalog.Tables) (*model.Model, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tables == tables {
		return m.compiled, m.err
	}
	compiled, err := model.Compile(m.spec, tables, m.logged.Helpers)
	for i := 0; err == nil && i < len(compiled.Helpers); i++ {
		if helper := compiled.Helpers[i]; helper.DDL != "" || !slices.Contains(m.logged.Helpers, helper.Table.Name) {
			err = problem.New(problem.Invalid, "the helper table %s is missing", helper.Table.Name)
		}
	}
	if m.tables, m.compiled, m.err = tables, compiled, nil; err != nil {
		m.compiled, m.err = nil, problem.New(problem.Invalid,
			"the tables of store %s have changed, and no longer fit its model: mend them, or run `lockstep model apply`\n%v", m.spec.Store, err)
	}
	return m.compiled, m.err
}

// asApplied binds the model to the tables as they were, some of which may be gone.
func (m *storeModel) asApplied() (*model.Model, error) {
	var tables []schema.Table
	for _, definition := range m.logged.Tables {
		var message pb.Table
		if err := proto.Unmarshal(definition, &message); err != nil {
			return nil, err
		}
		tables = append(tables, codec.DecodeTable(&message))
	}
	return model.Compile(m.spec, catalog.NewTables(m.spec.Store, tables), m.logged.Helpers)
}

// Models lists the models.
func (l *Leader) Models() ([]*pb.Model, error) {
	var models []*pb.Model
	stores := l.stores.Load()
	for _, name := range stores.names() {
		if m := stores.models[name]; m != nil {
			models = append(models, &pb.Model{Store: name, Source: m.logged.Source})
		}
	}
	return models, l.epoch.Confirm()
}
