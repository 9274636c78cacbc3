// Talks to the daemon through Debian's Go Varlink library, and checks each reply against the types that the
// daemon describes. Usage: varlink_client SOCKET METHOD PARAMETERS
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/varlink/go/varlink"
	"github.com/varlink/go/varlink/idl"
)

func check(description *idl.IDL, kind *idl.Type, value any, path string) {
	valid := false
	switch kind.Kind {
	case idl.TypeMaybe:
		if valid = true; value != nil {
			check(description, kind.ElementType, value, path)
		}
	case idl.TypeAlias:
		for _, alias := range description.Aliases {
			if alias.Name == kind.Alias {
				valid = true
				check(description, alias.Type, value, path)
			}
		}
	case idl.TypeBool:
		_, valid = value.(bool)
	case idl.TypeInt:
		_, valid = value.(float64)
	case idl.TypeString:
		_, valid = value.(string)
	case idl.TypeArray:
		var items []any
		items, valid = value.([]any)
		for _, item := range items {
			check(description, kind.ElementType, item, path+"[]")
		}
	case idl.TypeStruct:
		var members map[string]any
		members, valid = value.(map[string]any)
		described := map[string]bool{}
		for _, field := range kind.Fields {
			described[field.Name] = true
			check(description, field.Type, members[field.Name], path+"."+field.Name)
		}
		for name := range members {
			if !described[name] {
				log.Fatalf("%s.%s is not described", path, name)
			}
		}
	}
	if !valid {
		log.Fatalf("%s: %v is not of its described type", path, value)
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctx := context.Background()
	connection, err := varlink.NewConnection(ctx, "unix:"+os.Args[1])
	must(err)
	text, err := connection.GetInterfaceDescription(ctx, "io.hugekeep")
	must(err)
	description, err := idl.New(text)
	must(err)

	var reply map[string]any
	must(connection.Call(ctx, "io.hugekeep."+os.Args[2], json.RawMessage(os.Args[3]), &reply))
	for _, method := range description.Methods {
		if method.Name == os.Args[2] {
			check(description, method.Out, reply, method.Name)
			printed, _ := json.Marshal(reply)
			fmt.Println(string(printed))
			return
		}
	}
	log.Fatalf("%s is not described", os.Args[2])
}
