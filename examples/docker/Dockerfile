# From the root of a clone: docker build -f examples/docker/Dockerfile -t lockstep .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /lockstep ./cmd/lockstep && mkdir /empty

FROM scratch
# For TLS to stores whose certificates come from a public authority.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /lockstep /lockstep
COPY --from=build --chown=65532:65532 /empty /data
COPY --from=build --chown=65532:65532 /empty /tmp
USER 65532:65532
ENV LOCKSTEP_DIR=/data LOCKSTEP_LISTEN=:7400
VOLUME /data
EXPOSE 7400
ENTRYPOINT ["/lockstep"]
CMD ["serve"]
