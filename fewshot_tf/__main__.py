from fewshot_tf.cli.main import main

main()
