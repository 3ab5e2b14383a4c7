# From the top of a checkout:
#   docker build -f deploy/Dockerfile --build-arg VERSION=$(deploy/package/version.sh) -t drover .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=0.0.0
RUN make build VERSION=$VERSION

# Tasks run in this image, so it has a shell. If they need other programs, build
# your own image from this one.
FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/drover /usr/local/bin/drover
COPY deploy/systemd/setup.sh /tmp/setup.sh
RUN sh /tmp/setup.sh && rm /tmp/setup.sh && install -d -o drover -g drover -m 700 /var/lib/drover/keys
USER drover
EXPOSE 7420 7420/udp 7421 7421/udp
ENTRYPOINT ["drover"]
CMD ["--help"]
