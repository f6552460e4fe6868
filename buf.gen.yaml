version: v2
plugins:
  - local: .tools/protoc-gen-go
    out: .
    opt: module=github.com/lockstep-tx/lockstep
  - local: .tools/protoc-gen-connect-go
    out: .
    opt: module=github.com/lockstep-tx/lockstep
