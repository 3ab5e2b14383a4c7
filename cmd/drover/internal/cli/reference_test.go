package cli

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/fsm/model"
)

var update = flag.Bool("update", false, "rewrite docs/reference.md")

func TestReferenceIsCurrent(t *testing.T) {
	const path = "../../../../docs/reference.md"
	var p page
	p.add("<!-- Generated from the code by `make generate`. Do not edit. -->")
	p.add("# Reference")
	p.add("Every [command](#commands), [setting](#settings) and [metric](#metrics). [The command line](cli.md) has the exit codes\nand the JSON fields.")
	p.commands()
	p.settings()
	p.metrics()
	want := strings.Join(p.blocks, "\n\n") + "\n"

	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, string(got)); diff != "" {
		t.Errorf("docs/reference.md is stale; run `make generate` (-code +file):\n%s", diff)
	}
}

// A page is Markdown in the making.
type page struct{ blocks []string }

func (p *page) add(block string) { p.blocks = append(p.blocks, block) }

// table takes cells that are Markdown already, and adds nothing without rows.
func (p *page) table(rows [][]string, headings ...string) {
	if len(rows) == 0 {
		return
	}
	line := func(cells []string) string {
		return "| " + strings.Join(present.Each(cells, func(cell string) string { return strings.ReplaceAll(cell, "|", `\|`) }), " | ") + " |"
	}
	rule := "|" + strings.Repeat("---|", len(headings))
	p.add(strings.Join(append([]string{line(headings), rule}, present.Each(rows, line)...), "\n"))
}

var prose = strings.NewReplacer("<", `\<`, "*", `\*`, "~", `\~`, "$", `\$`).Replace

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}

func (p *page) commands() {
	var (
		leaves []*cobra.Command
		index  [][]string
	)
	eachCommand(allCommands(), func(cmd *cobra.Command) {
		if name := cmd.CommandPath(); !cmd.HasSubCommands() {
			leaves = append(leaves, cmd)
			index = append(index, []string{fmt.Sprintf("[%s](#%s)", code(name), strings.ReplaceAll(name, " ", "-")), prose(cmd.Short)})
		}
	})
	p.add("## Commands")
	p.table(index, "Command", "What it does")

	shared := new(cobra.Command)
	new(base.ConnectFlags).Bind(shared)
	p.add("### Connection flags")
	p.flags(flagRows(shared))
	for _, cmd := range leaves {
		p.command(cmd, flagRows(shared))
	}
}

func (p *page) command(cmd *cobra.Command, connectionFlags [][]string) {
	p.add("### " + cmd.CommandPath())
	p.add(code(cmd.UseLine()))
	description := cmd.Long
	if description == "" {
		description = cmd.Short + "."
	}
	for paragraph := range strings.SplitSeq(description, "\n\n") {
		if strings.Contains("\n"+paragraph, "\n  ") { // it is laid out by hand
			p.add("```text\n" + paragraph + "\n```")
		} else {
			p.add(prose(paragraph))
		}
	}

	all := flagRows(cmd)
	own := slices.DeleteFunc(slices.Clone(all), func(row []string) bool {
		return slices.ContainsFunc(connectionFlags, func(shared []string) bool { return slices.Equal(row, shared) })
	})
	if len(all)-len(own) == len(connectionFlags) {
		p.add("It takes the [connection flags](#connection-flags).")
		all = own
	}
	p.flags(all)
	p.add("```sh" + strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n") + "\n```")
}

func (p *page) flags(rows [][]string) { p.table(rows, "Flag", "Meaning") }

func flagRows(cmd *cobra.Command) (rows [][]string) {
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		placeholder, meaning := pflag.UnquoteUsage(f)
		name := present.Join(" ", "--"+f.Name, placeholder)
		if f.Shorthand != "" {
			name = "-" + f.Shorthand + ", " + name
		}
		if !slices.Contains([]string{"", "0", "false", "[]"}, f.DefValue) {
			meaning += " (default " + f.DefValue + ")"
		}
		rows = append(rows, []string{code(name), prose(meaning)})
	})
	return rows
}

func (p *page) settings() {
	var rows [][]string
	for s := range model.AllSettings() {
		rows = append(rows, []string{code(s.Key), code(s.Default), present.Join(", ", s.Type, s.Range), prose(s.Help)})
	}
	p.add("## Settings")
	p.add("Settings are replicated. Change one with [`drover cluster config set`](#drover-cluster-config-set).")
	p.table(rows, "Setting", "Default", "Takes", "Meaning")
}

func (p *page) metrics() {
	p.add("## Metrics")
	p.add("A daemon's `--metrics HOST:PORT` serves these at `/metrics`, beside the Go runtime's series, Raft's (`drover_raft_`)\n" +
		"and gossip's (`drover_memberlist_`). Of the jobtrackers only the leader counts, so sum over all of them.")
	p.table(present.Each(ownSeries(), func(s series) []string { return []string{code(s.name), s.kind, prose(s.help)} }), "Series", "Kind", "Meaning")
	p.add("It also serves `/healthz` and `/readyz`. A jobtracker is ready while it knows a leader, once it has applied its log;\na tracker, while it is registered, healthy and in touch with the leader.")
}
